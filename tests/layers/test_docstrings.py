import doctest
import inspect

import keras
import pytest

from keras_vqa import layers
from keras_vqa.training import SiameseModel

PUBLIC = [SiameseModel, *(getattr(layers, name) for name in layers.__all__)]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_a_public_name_has_a_docstring_whose_example_runs(public):
    assert vars(public)["__doc__"]
    names = vars(inspect.getmodule(public)) | {"keras": keras}
    example = doctest.DocTestParser().get_doctest(public.__doc__, names, public.__name__, None, 0)
    assert not doctest.DocTestRunner().run(example).failed
