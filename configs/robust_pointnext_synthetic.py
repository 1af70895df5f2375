_base_ = ["plain_pointnext_synthetic.py", "_base_/methods/robust.py"]

_base_.merge(_base_.pop("recipe"))
