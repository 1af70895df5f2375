_base_ = ["plain_pointnext_scanobjectnn.py", "_base_/methods/robust.py"]

_base_.recipe.data_preprocessor.test_transforms[:0] = _base_.data_preprocessor.test_transforms
_base_.merge(_base_.pop("recipe"))
