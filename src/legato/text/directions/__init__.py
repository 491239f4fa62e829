"""What a text may tell Legato to do, if the caller allows it: SSML, and the parts to skip."""
