cmake_minimum_required(VERSION 3.16)
project(primes C)
add_executable(primes main.c sieve.c)
