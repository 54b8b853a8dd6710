//! What the API server lets each kind of user do, seen by impersonating them.

mod cluster {
    mod approvals;
    mod authors;
    mod team;
}
