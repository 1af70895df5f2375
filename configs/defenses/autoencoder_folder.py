# The network of SOR-AE.
_base_ = ["../_base_/datasets/folder.py", "../_base_/restorer.py"]

model = dict(type="PatchAutoEncoder")
train_cfg = dict(max_epochs=50)
test_evaluator = dict(type="MeanScores")
default_hooks = dict(checkpoint=dict(less_keys=["chamfer_distance"]))  # for the best checkpoint
