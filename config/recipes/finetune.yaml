# This recipe adapts the shipped segmenter to your own cell, in under ten minutes on two CPU cores.
mode: segnet
init: shipped
steps: 800
batch_size: 8
learning_rate: 0.001
