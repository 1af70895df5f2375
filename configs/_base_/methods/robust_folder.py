_base_ = "robust.py"

# With two classes, more smoothing would leave little between them.
model = dict(head=dict(smoothing=0.2))
