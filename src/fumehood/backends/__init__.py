"""Where code runs. A `plan` says what a sandbox holds; a back end (`interface`) starts a guest under it."""
