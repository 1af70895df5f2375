# The network of SOR-AE.
_base_ = ["../_base_/datasets/modelnet40.py", "../_base_/restorer.py"]

model = dict(type="PatchAutoEncoder")
train_cfg = dict(max_epochs=2)
test_evaluator = dict(type="MeanScores")
