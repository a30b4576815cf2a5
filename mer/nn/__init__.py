"""Plain torch: front ends, descriptors, encoders and networks."""
