_base_ = ["plain_pointnet2_scanobjectnn.py", "_base_/methods/adaptpoint_scanobjectnn.py"]
