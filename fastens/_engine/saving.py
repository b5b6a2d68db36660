"""The `save` method of every estimator."""

import os


class Saveable:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a versioned file that holds no pickle, for `fastens.load`.

        An existing file is replaced only once the new one is complete.

        Parameters
        ----------
        path : str or path
            The file, whatever its suffix.

        Raises
        ------
        TypeError
            If a member is not from fastens, and not one of scikit-learn's linear models, scalers,
            imputers or dummies, or a Pipeline of those. The file is then left untouched.
        """
        from fastens.io.model_file import save  # It imports every estimator.

        save(self, path)
