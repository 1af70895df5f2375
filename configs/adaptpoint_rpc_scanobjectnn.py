_base_ = ["plain_rpc_scanobjectnn.py", "_base_/methods/adaptpoint_scanobjectnn.py"]
