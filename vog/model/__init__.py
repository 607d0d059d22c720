"""ImgGrnd, VidGrnd and VOGNet as settings of one model."""
