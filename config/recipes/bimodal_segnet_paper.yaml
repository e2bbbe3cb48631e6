# This recipe has the size and the optimiser of the Bimodal SegNet paper, and needs a GPU.
# Unlike the paper, the encoders are the U-Nets of its method section and not ResNet-101, the events
# are simulated from the pictures, and the rate warms up and then falls.
mode: segnet
preset: paper
epochs: 100
batch_size: 30
learning_rate: 0.001
# Without weight decay, AdamW is the paper's Adam.
optimiser: adamw
weight_decay: 0
