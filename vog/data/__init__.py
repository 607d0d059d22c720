"""The store, contrastive sampling, the four strategies and batches."""
