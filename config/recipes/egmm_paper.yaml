# This recipe has the optimiser and the length of the EGMM paper, and needs a GPU.
# Unlike the paper, it starts from the shipped tracker, its clips are pictures set in motion, and the
# rate warms up and then falls.
mode: egmm
init: shipped
steps: 50000
batch_size: 8
learning_rate: 0.0002
optimiser: adamw
weight_decay: 0.07
