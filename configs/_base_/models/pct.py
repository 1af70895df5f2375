# As in ModelNet-C.
model = dict(type="Classifier", backbone=dict(type="PCT"), head=dict(bias=(False, True), slope=0.2))
