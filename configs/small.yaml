# Small widths and a short schedule, for the paper's tables on synthetic clips: `vog sweep ... --with small`.
# It leaves layers, heads, strategy and sampling to the rows.
released: false
model:
  quick_start: true
  word_width: 16
  lstm_width: 32
  lstm_layers: 1
  lstm_dropout: 0
  role_width: 32
  proposal_width: 48
  segment_width: 16
  classifier_width: 128
  objects: {dropout: 0}
  multimodal: {dropout: 0}
train: {epochs: 4, batch: 32, lr: 0.005, warmup_steps: 50, schedule: cosine}
