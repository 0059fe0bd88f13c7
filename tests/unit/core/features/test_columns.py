import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from fedids.features.binning import NumberColumn

NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-9, 9).map(float) | st.floats(-2, 2, width=16)


@given(st.lists(NUMBERS, max_size=30), st.lists(st.floats(), max_size=30))
def test_a_large_batch_gets_the_codes_that_single_rows_get(edges, others):
    column = NumberColumn(name="n", edges=sorted(edges))
    with np.errstate(over="ignore"):
        values = np.resize(
            [*edges, *np.nextafter(edges, -np.inf), *np.nextafter(edges, np.inf), *others, 0, -0.0], 9000
        )
    np.testing.assert_array_equal(column.encode(pa.chunked_array([values])), column.bins_of(values))
