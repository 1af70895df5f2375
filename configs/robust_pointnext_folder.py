_base_ = ["plain_pointnext_folder.py", "_base_/methods/robust.py"]

_base_.merge(_base_.pop("recipe"))
# With two classes, more smoothing would leave little between them.
model = dict(head=dict(smoothing=0.2))
