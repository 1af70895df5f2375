# The network of DUP-Net, for `adaptpoint convert`. Trained instead, it learns to give back a
# built-in shape from a quarter of its points.
_base_ = ["../_base_/datasets/synthetic.py", "../_base_/restorer.py"]

model = dict(type="PUNet")
train_dataloader = dict(dataset=dict(num_points=4096))
test_dataloader = dict(batch_size=16, dataset=dict(num_points=4096))
train_cfg = dict(max_epochs=100)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
test_evaluator = dict(type="MeanScores")
