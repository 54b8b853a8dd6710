//! The controller, with real executor pods. Its decisions are tested apart, in `src/controller/scheduler/tests`.

mod cluster {
    mod objects;
    mod pools;
    mod replicas;
    mod runs;
    mod stage;
}
