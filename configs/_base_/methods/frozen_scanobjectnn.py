_base_ = "frozen.py"

method = dict(pile=True)  # as in adaptpoint_scanobjectnn.py
