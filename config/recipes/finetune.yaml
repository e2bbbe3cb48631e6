# Adapts the shipped segmenter to your own cell, in about ten minutes on two CPU cores.
mode: segnet
init: shipped
steps: 600
batch_size: 8
learning_rate: 0.001
