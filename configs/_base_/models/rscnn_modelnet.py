_base_ = ["rscnn.py", "../schedules/adam_plateau_1000e.py"]
