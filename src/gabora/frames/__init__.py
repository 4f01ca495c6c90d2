"""Linear transforms that know their adjoint, and so their inverse and stability bounds."""
