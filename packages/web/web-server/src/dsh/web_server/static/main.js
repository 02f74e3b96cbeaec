// Starts the page: signs in, connects, and turns links, forms and keys into requests.

import "./controls.js";
import "./forms.js";
import { signIn } from "./api.js";
import { connect } from "./socket.js";

await signIn();
connect();
