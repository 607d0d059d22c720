# A small VOGNet for the synthetic clips of `vog data synth`. It is what `vog demo` trains.
data: {sampling: cs, gather: stream}
model:
  word_width: 16
  lstm_width: 32
  lstm_layers: 1
  lstm_dropout: 0
  role_width: 32
  proposal_width: 32
  segment_width: 16
  classifier_width: 128
  objects: {heads: 4, dropout: 0}
  multimodal: {heads: 4, dropout: 0}
train: {epochs: 16, batch: 32, lr: 0.008, warmup_steps: 50, schedule: cosine}
