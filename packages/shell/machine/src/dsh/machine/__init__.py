"""What `fs` and `subprocess` do on the machine where the work happens.

A remote world runs these very modules there. So they keep to Python 3.9's standard library, and
to the names of `dsh.subprocess` that `dsh.remote` stands in for.
"""
