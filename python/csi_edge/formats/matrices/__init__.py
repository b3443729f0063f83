"""Plain matrices of amplitudes or complex values: npy, npz, mat and CSV."""
