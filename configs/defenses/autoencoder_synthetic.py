# The network of SOR-AE.
_base_ = ["../_base_/datasets/synthetic.py", "../_base_/restorer.py"]

model = dict(type="PatchAutoEncoder")
train_cfg = dict(max_epochs=40)
test_evaluator = dict(type="MeanScores")
train_dataloader = dict(dataset=dict(num_points=1024))
test_dataloader = dict(dataset=dict(num_points=1024))
