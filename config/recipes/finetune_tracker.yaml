# This recipe adapts the shipped tracker. The tracker follows objects but does not find them, so try
# `finetune` first.
mode: egmm
init: shipped
steps: 400
learning_rate: 0.0005
