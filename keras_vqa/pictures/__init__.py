"""Pictures of answers and attention."""

from keras_vqa.pictures.figures import calibration_chart, draw_answer, line_chart, save_figure
from keras_vqa.pictures.overlay import attention_maps, data_url, preview

__all__ = [
    "attention_maps",
    "calibration_chart",
    "data_url",
    "draw_answer",
    "line_chart",
    "preview",
    "save_figure",
]
