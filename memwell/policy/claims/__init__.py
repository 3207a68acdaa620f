"""Reading claims out of what a user says, by the grammar of English and with no model.

`prose` finds the user's own sentences, `grammar` parses them, and `reader` hands each clause to
the rules: `instructions`, `schedule`, `decisions`, `undertakings`, `tasks`, `tastes`, `people` and
`facts`.
"""
