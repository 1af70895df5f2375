_base_ = "percloud.py"

method = dict(pile=True)  # as in adaptpoint_scanobjectnn.py
