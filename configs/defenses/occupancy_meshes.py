# The network of IF-Defense at its published size, for a folder of watertight meshes.
_base_ = ["../_base_/datasets/_loaders.py", "../_base_/restorer.py"]

dataset = dict(type="MeshFolder", data_root="data/meshes", up_axis="z")
train_dataloader = dict(dataset=dataset)
test_dataloader = dict(batch_size=16, dataset=dataset)
del dataset

model = dict(type="OccupancyNetwork")
train_cfg = dict(max_epochs=200)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
test_evaluator = dict(type="MeanScores")
