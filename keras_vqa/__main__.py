from keras_vqa.cli import main

main()
