"""Fitting a new statement in with what is already remembered.

`projects` says which project it belongs to, `relate` how it bears on an existing record, and
`consolidator` makes the change: a new record, a merge, a new version or an open conflict.
"""
