"""OAuth 2.0: signing in, keeping tokens fresh, and presenting them to servers."""
