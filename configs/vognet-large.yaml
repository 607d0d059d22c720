# The sizes in the paper's text: transformers 1024 and 1280 wide. The released code has 512 and 768.
base: vognet
model: {proposal_width: 512, segment_width: 512}
