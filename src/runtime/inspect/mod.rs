//! The agents of a project, and its health, as the user sees them.
