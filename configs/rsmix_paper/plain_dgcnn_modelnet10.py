_base_ = "plain_dgcnn_modelnet40.py"

model = dict(head=dict(num_classes=10))
train_dataloader = dict(
    dataset=dict(type="ModelNet10", data_root="data/modelnet40_normal_resampled")
)
test_dataloader = dict(
    dataset=dict(type="ModelNet10", data_root="data/modelnet40_normal_resampled")
)
