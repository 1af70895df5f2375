# As in ModelNet-C.
model = dict(type="Classifier", backbone=dict(type="RPC"), head=dict(bias=(False, True), slope=0.2))
