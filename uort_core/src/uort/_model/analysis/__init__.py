"""Works out what each value in a graph can be, given the inputs: its type, shape and range.

Start with `flow.follow`. A range (`Span`) has bounds that may be terms over a call's inputs, so the
guards can turn "this node is safe" into a test of those inputs. To teach it an operator, add a case
to `shapes.py` and `ranges.py`, or add the name to a set in `operators.py`.
"""
