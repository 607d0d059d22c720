# Every experiment of the paper follows the released code. Its other settings are the defaults: Adam at 1e-4
# with betas 0.9 and 0.99, batch 4, 10 epochs, its dropout, and thresholds by strategy and proposals.
# The columns of a table are data.strategy=svsq|sep|temp|spat. See docs/asrl.md.
released: true
