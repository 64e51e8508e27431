mod gate;
mod model;
mod recordings;
mod seeded;
mod sim;
mod waves;
