# A small form of the paper's model that learns quickly. docs/plus.md says what each part adds, and where that was measured.
model:
  role_names: true
  rotary: true
  prior: true
  bank: 2048
  quick_start: true
  word_width: 32
  lstm_width: 32
  lstm_layers: 1
  lstm_dropout: 0
  role_width: 32
  proposal_width: 48
  segment_width: 16
  classifier_width: 128
  objects: {heads: 4, dropout: 0, relative_position: false}
  multimodal: {heads: 4, dropout: 0}
train: {epochs: 5, batch: 32, lr: 0.005, warmup_steps: 20, schedule: cosine, ranking: 1, calibrate: true}
