"""Study 2: does an LSTM encoder learn to count?"""
