// Only its name matters.
int unused;
