"""Pictures of answers and attention."""

from keras_vqa.pictures.figures import draw_answer, line_chart, save_figure
from keras_vqa.pictures.overlay import data_url, overlays, preview

__all__ = ["data_url", "draw_answer", "line_chart", "overlays", "preview", "save_figure"]
