mod gate;
mod lost_data;
mod model;
mod recordings;
mod seeded;
mod sim;
mod waves;
