# Table 7
base: paper/mtx-rpe
model: {multimodal: {relative_position: false}}
